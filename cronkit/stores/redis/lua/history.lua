-- KEYS[4..]: history lists. ARGV: the most entries for each. The reply may cover only the first lists.
local ENTRY_COST = 400 -- Many small entries take as long as a few large ones.
open()
local lists, budget = {}, BATCH_BYTES
for i = 4, #KEYS do
  local entries = tonumber(ARGV[1]) > 0 and call('LRANGE', KEYS[i], 0, ARGV[1] - 1) or {}
  lists[#lists + 1] = entries
  for j = 1, #entries do budget = budget - #entries[j] - ENTRY_COST end
  if budget < 0 then break end
end
return lists
