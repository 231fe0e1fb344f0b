"""The application object, and the default one."""

from cronkit.api.declaring import Declaring


class App(Declaring):
    """A set of jobs and task handlers, and the store that coordinates them. Creating one opens no connection."""


default_app = App()
