-- ARGV: the range command, the wanted range, the range beyond it, the limit, and where a key starts in a member.
local range, limit, key_start = ARGV[1], tonumber(ARGV[6]), tonumber(ARGV[7])
open()
if index_is_lost() then return false end
if created == 0 then return {microseconds(), 0, 0, {}, {}} end

local members = redis.call(range, INDEX, ARGV[2], ARGV[3], 'LIMIT', 0, limit + 1)
local keys = {}
for i = 1, math.min(#members, limit) do keys[i] = string.sub(members[i], key_start) end
local values = fetch(keys, 1, #keys, BATCH_BYTES)
if #members == #values then
  members[#members + 1] = redis.call(range, INDEX, ARGV[4], ARGV[5], 'LIMIT', 0, 1)[1]
end
return {microseconds(), created, revision, values, members}
