-- ARGV: the revision that the namespace must still have, or '' for any. Returns 1 if it now has this format.
open()
if created == 0 or tonumber(redis.call('HGET', ROWS, FORMAT_FIELD)) == FORMAT then return 1 end
if ARGV[1] ~= '' and revision ~= tonumber(ARGV[1]) then return 0 end
redis.call('HSET', ROWS, FORMAT_FIELD, FORMAT)
return 1
