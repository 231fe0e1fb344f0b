-- ARGV: row keys. The reply may cover only the first of them.
local values = fetch(ARGV, 1, #ARGV, BATCH_BYTES)
return {microseconds(), created, revision, values}
