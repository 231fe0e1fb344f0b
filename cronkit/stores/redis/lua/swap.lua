-- ARGV: the plan, the notice, every key, every expected version, every new value ('' deletes), then the extras' items.
-- An extra describes a write that also changes the index or a history list. It is four numbers: the write's number,
-- and how many index members it removes, index members it adds and history entries it appends.
-- KEYS[4..]: the history list of each extra that appends or deletes.
-- Returns the stamp, how many writes were checked, and each refused write's number and current value.
local count, atomic, has_notice, earliest, latest, extras = unpack(cmsgpack.unpack(ARGV[1]))
local KEY, EXPECTED, VALUE = 2, 2 + count, 2 + 2 * count
local NOTICES_KEPT = 256

local stored = fetch(ARGV, KEY + 1, KEY + count, atomic and math.huge or BATCH_BYTES)
local now = microseconds()
local in_window = now >= earliest * 1000 and now <= latest * 1000

local accepted, accepted_count, sub = {}, 0, string.sub
for i = 1, #stored do
  local value = stored[i]
  accepted[i] = in_window and (value and sub(value, 1, 8) or NO_ROW) == ARGV[EXPECTED + i]
  if accepted[i] then accepted_count = accepted_count + 1 end
end
if atomic and accepted_count < count then accepted, accepted_count = {}, 0 end

local refused, fields, field_count, deleted = {}, {}, 0, {}
for i = 1, #stored do
  local value = ARGV[VALUE + i]
  if not accepted[i] then
    refused[#refused + 1] = {i, stored[i]}
  elseif value == '' then
    deleted[#deleted + 1] = ARGV[KEY + i]
  else
    fields[field_count + 1], fields[field_count + 2] = ARGV[KEY + i], value
    field_count = field_count + 2
  end
end
if accepted_count == 0 then return {now, created, revision, #stored, refused} end

-- Redis does not roll a script back, so every key's type is checked before the first write.
local removed, added, appends, dropped = {}, {}, {}, {}
local item, list = VALUE + count, 3
for e = 1, #extras, 4 do
  local i, removes, adds, entries = unpack(extras, e, e + 3)
  local deletes = ARGV[VALUE + i] == ''
  if deletes or entries > 0 then list = list + 1 end
  if accepted[i] then
    for j = item + 1, item + removes do removed[#removed + 1] = ARGV[j] end
    for j = item + removes + 1, item + removes + adds do
      added[#added + 1] = '0'
      added[#added + 1] = ARGV[j]
    end
    if deletes then
      dropped[#dropped + 1] = KEYS[list]
    elseif entries > 0 then
      call('LLEN', KEYS[list])
      appends[#appends + 1] = {KEYS[list], item + removes + adds + 1, item + removes + adds + entries}
    end
  end
  item = item + removes + adds + entries
end
local is_new = created == 0
local was_empty = is_new and redis.call('EXISTS', ROWS) == 0
if #removed + #added > 0 and not is_new then call('ZCARD', INDEX) end
if has_notice or is_new then call('XLEN', NOTICES) end

local function set(field, number)
  fields[#fields + 1] = field
  fields[#fields + 1] = string.format('%d', number)
end

local function announce(number, notice)
  local id = string.format('%d-%d', created, number)
  local add = {'XADD', NOTICES, 'MAXLEN', '~', NOTICES_KEPT, id, 'notice', notice}
  if type(redis.pcall(unpack(add))) == 'table' then -- The stream is ahead of the rows, which were lost or restored.
    redis.call('UNLINK', NOTICES)
    redis.call(unpack(add))
  end
end

if is_new then
  created, notice_count = math.floor(now / 1000), 0
  set(FORMAT_FIELD, FORMAT)
  set(CREATED, created)
end
if has_notice then notice_count = notice_count + 1 end
if has_notice or is_new then set(NOTICE_COUNT, notice_count) end
revision = revision + 1
set(REVISION, revision)

-- HSET goes first: a full server refuses it, but refuses nothing once a script has written.
in_bulk('HSET', ROWS, fields)
if is_new then
  redis.call('UNLINK', INDEX)
  if was_empty then redis.call('ZADD', INDEX, 0, INDEX_COMPLETE) end
  announce(0, '') -- Wakes whoever listened to the data that was here before.
end
in_bulk('HDEL', ROWS, deleted)
in_bulk('ZREM', INDEX, removed)
in_bulk('ZADD', INDEX, added)
if #dropped > 0 then redis.call('UNLINK', unpack(dropped)) end
for _, append in ipairs(appends) do
  local key, first, last = unpack(append)
  if redis.call('LPUSH', key, unpack(ARGV, first, last)) > HISTORY then redis.call('LTRIM', key, 0, HISTORY - 1) end
end
if has_notice then announce(notice_count, ARGV[2]) end
return {now, created, revision, #stored, refused}
