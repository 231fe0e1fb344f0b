-- The id to listen from. Entries beyond it are left over from rows that were lost or restored from a backup.
-- The stream is then deleted, or listeners would keep taking those entries for a sign of missed notices.
open()
if #call('XRANGE', NOTICES, string.format('%d-%d', created, notice_count + 1), '+', 'COUNT', 1) > 0 then
  redis.call('UNLINK', NOTICES)
end
return {created, notice_count}
