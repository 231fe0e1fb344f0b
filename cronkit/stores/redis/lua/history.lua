-- KEYS[4..]: history lists. ARGV: the most entries for each. The reply may cover only the first lists, or none.
local ENTRY_COST = 400 -- Bytes charged for each entry, because many small ones take as long as a few large ones.
local limit = math.min(tonumber(ARGV[1]), HISTORY)
open()

local lists, budget = {}, BATCH_BYTES
for i = 4, #KEYS do
  local entries = {}
  for from = 0, limit - 1, CHUNK_SIZE do
    local found = call('LRANGE', KEYS[i], from, math.min(from + CHUNK_SIZE, limit) - 1)
    for j = 1, #found do
      entries[from + j] = found[j]
      budget = budget - #found[j] - ENTRY_COST
    end
    if budget < 0 then return lists end
    if #found < CHUNK_SIZE then break end
  end
  lists[#lists + 1] = entries
end
return lists
