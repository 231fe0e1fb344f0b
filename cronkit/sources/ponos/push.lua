-- Pushes a tick's job unless it has been pushed before. The job and the note of it are written together.
local pushed, queues, queue = KEYS[1], KEYS[2], KEYS[3]
local tick, queue_name, payload, remembered, lifetime = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), ARGV[5]

if redis.call('ZSCORE', pushed, tick) then
  return 'repeat'
end
if redis.call('ZCOUNT', pushed, tick, '+inf') >= remembered then
  return 'forgotten'
end

-- Redis undoes nothing, so find out before the push whether this user may write the note. XX makes it a dry run.
redis.call('ZADD', pushed, 'XX', tick, tick)
redis.call('SADD', queues, queue_name)
redis.call('LPUSH', queue, payload)
redis.call('ZADD', pushed, tick, tick)
redis.call('ZREMRANGEBYRANK', pushed, 0, -remembered - 1)
redis.call('EXPIRE', pushed, lifetime)
return 'pushed'
