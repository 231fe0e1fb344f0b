-- ARGV: a row key, the version that was seen and a member that it did not account for; and so on.
open()
for i = 1, #ARGV, 3 do
  local value = redis.call('HGET', ROWS, ARGV[i])
  -- A read-only server may refuse; the next scan tries again.
  if (value and string.sub(value, 1, 8) or NO_ROW) == ARGV[i + 1] then redis.pcall('ZREM', INDEX, ARGV[i + 2]) end
end
