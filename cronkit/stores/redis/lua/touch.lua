-- A write that changes nothing, so that WAIT covers everything before it. A full server may refuse it.
open()
if created > 0 then redis.pcall('HSET', ROWS, CREATED, created) end
