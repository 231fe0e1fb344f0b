"""A Slack reminder bot. Point a slash command at /slack/remind, and give the app the scope chat:write.

pip install flask slack_sdk
export SLACK_BOT_TOKEN=xoxb-... SLACK_SIGNING_SECRET=...
flask --app bot:site run &
cronkit run bot
"""

import html
import os
import re

from flask import Flask, abort, request
from slack_sdk import WebClient
from slack_sdk.signature import SignatureVerifier

from cronkit import CronkitError, StoreUnavailable, app

USAGE = 'Try `/remind in 10m stretch`, `/remind every "0 9 * * 1-5" stand-up` (in UTC) or `/remind stop`.'

site = Flask(__name__)
slack = WebClient(os.environ["SLACK_BOT_TOKEN"], base_url=os.environ.get("SLACK_API_URL", WebClient.BASE_URL))
verifier = SignatureVerifier(os.environ["SLACK_SIGNING_SECRET"])


@app.task("remind", backoff=[1, 10, 60])
def remind(user: str, text: str):
    slack.chat_postMessage(channel=user, text=f"Reminder: {escape(text)}")


@site.post("/slack/remind")
def command():
    if not verifier.is_valid_request(request.get_data(), request.headers):
        abort(401)
    try:
        reply = obey(request.form["user_id"], request.form["text"].strip())
    except StoreUnavailable:
        reply = "I cannot reach my reminders. Try again in a minute."
    except CronkitError as error:
        reply = str(error)
    return {"response_type": "ephemeral", "text": escape(reply)}


def obey(user, words):
    if words == "stop":
        return f"Stopped {app.tasks.cancel(tags={'user': user}, reason='/remind stop')} of your reminders."
    if match := re.fullmatch(r"in (\S+) (.+)", words):
        when = {"delay": match[1]}
    elif match := re.fullmatch(r'every ["“](.+?)["”] (.+)', words):
        when = {"cron": match[1]}
    else:
        return USAGE
    app.tasks.add(remind.with_args(user=user, text=match[2]), tags={"user": user}, **when)
    return "I will remind you."


def escape(text):
    """So that Slack does not read <!channel> or a link into it."""
    return html.escape(text, quote=False)
