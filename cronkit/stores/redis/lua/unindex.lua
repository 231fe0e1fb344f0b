-- Removes index members whose row is gone or no longer has that label, unless the row has changed since it was read.
-- ARGV, in threes: a row key, the version that was read, and the member.
open()
for i = 1, #ARGV, 3 do
  local value = redis.call('HGET', ROWS, ARGV[i])
  -- A read-only server may refuse; the next scan tries again.
  if (value and string.sub(value, 1, 8) or NO_ROW) == ARGV[i + 1] then redis.pcall('ZREM', INDEX, ARGV[i + 2]) end
end
