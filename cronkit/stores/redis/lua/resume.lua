-- The id to listen from. A stream that is ahead of it has outlived its rows, and would look like a gap for ever.
open()
if #call('XRANGE', NOTICES, string.format('%d-%d', created, notice_count + 1), '+', 'COUNT', 1) > 0 then
  redis.call('UNLINK', NOTICES)
end
return {created, notice_count}
