-- Adds some more rows to a lost index. Each step is atomic and writers index their own rows, so none is missed.
-- ARGV: this rebuild's token and its HSCAN cursor. Returns the next cursor, or nothing once the index is complete.
local marker, cursor = INDEX_COMPLETE .. ARGV[1], ARGV[2]
open()
if not index_is_lost() then return false end
-- If the marker is missing, this rebuild is new or the index was lost again, so the scan starts from the beginning.
if redis.call('ZADD', INDEX, 0, marker) == 1 then cursor = '0' end

local function add_members(members, key, value)
  local _, labels = cmsgpack.unpack_one(value, 9)
  for _, label in ipairs(labels) do
    local member = label[1] .. '\0' .. string.format('%016.0f', label[2]) .. key
    members[#members + 1] = '0'
    members[#members + 1] = member
  end
end

local members, rows, budget = {}, 0, BATCH_BYTES
repeat
  local page = redis.call('HSCAN', ROWS, cursor, 'COUNT', CHUNK_SIZE)
  local found = page[2]
  cursor, rows = page[1], rows + CHUNK_SIZE
  for i = 1, #found, 2 do
    budget = budget - #found[i + 1]
    if string.byte(found[i]) ~= 0 then pcall(add_members, members, found[i], found[i + 1]) end -- A row may be damaged.
  end
until cursor == '0' or rows >= 500 or #members >= 4000 or budget < 0
in_bulk('ZADD', INDEX, members)
if cursor ~= '0' then return cursor end

redis.call('ZREMRANGEBYLEX', INDEX, '(' .. INDEX_COMPLETE, '+')
redis.call('ZADD', INDEX, 0, INDEX_COMPLETE)
return false
