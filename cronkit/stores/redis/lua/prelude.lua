local ROWS, INDEX, NOTICES = KEYS[1], KEYS[2], KEYS[3]
-- No row's key has a control character, and no label has the byte 255.
local FORMAT_FIELD, CREATED, REVISION, NOTICE_COUNT = '\0format', '\0created', '\0revision', '\0notices'
local INDEX_COMPLETE = '\255'
local NO_ROW = 'no such row'
-- Sizes are unknown until values arrive, so they are fetched a few at a time.
local CHUNK_SIZE = 16

local created, revision, notice_count

-- Like redis.call, but an error names the key.
local function call(command, key, ...)
  local reply = redis.pcall(command, key, ...)
  if type(reply) == 'table' and reply.err then error(reply.err .. ': ' .. key, 0) end
  return reply
end

-- Reads the namespace's own fields, and returns the values of any rows named.
local function open(...)
  local values = call('HMGET', ROWS, FORMAT_FIELD, CREATED, REVISION, NOTICE_COUNT, ...)
  if (tonumber(values[1]) or 0) > FORMAT then error('NEWER_FORMAT ' .. values[1], 0) end
  created, revision, notice_count = tonumber(values[2]) or 0, tonumber(values[3]) or 0, tonumber(values[4]) or 0
  return {unpack(values, 5)}
end

-- The values of the rows names[first..last], ending early once they pass `budget` bytes.
local function fetch(names, first, last, budget)
  local values, count = {}, 0
  for from = first, last, CHUNK_SIZE do
    local to = math.min(from + CHUNK_SIZE - 1, last)
    local found = created and redis.call('HMGET', ROWS, unpack(names, from, to)) or open(unpack(names, from, to))
    for i = 1, #found do
      local value = found[i]
      count = count + 1
      values[count] = value
      if value then budget = budget - #value end
      if budget < 0 then return values end
    end
  end
  if not created then open() end
  return values
end

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

local function index_is_lost()
  return created > 0 and not call('ZSCORE', INDEX, INDEX_COMPLETE)
end

-- unpack() fails at 8,000 values.
local function in_bulk(command, key, arguments)
  for from = 1, #arguments, 4000 do
    redis.call(command, key, unpack(arguments, from, math.min(from + 3999, #arguments)))
  end
end

