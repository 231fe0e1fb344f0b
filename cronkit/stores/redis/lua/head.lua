-- The id of the newest notice.
open()
return {created, notice_count}
