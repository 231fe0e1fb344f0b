-- ARGV: a range of the index, and the most labels to count. Returns each label's first member and its count.
local from, to, limit = ARGV[1], ARGV[2], tonumber(ARGV[3])
open()
if index_is_lost() then return false end

local tallies = {}
while created > 0 and #tallies < limit do
  local first = redis.call('ZRANGEBYLEX', INDEX, from, to, 'LIMIT', 0, 1)[1]
  if not first then break end
  from = '(' .. string.match(first, '^%Z*') .. '\1'
  tallies[#tallies + 1] = {first, redis.call('ZLEXCOUNT', INDEX, '[' .. first, from)}
end
return tallies
