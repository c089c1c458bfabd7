#!lua
-- The roll call: keep a worker on the roll for some more milliseconds. With a report, also strike off
-- the silent and return {token, report, token, report, ...}. Returns nil to a worker that was struck off.
local roster, token, milliseconds, report, joins = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4] == '1'
local GRACE = 4000
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local expiry = redis.call('ZSCORE', roster .. 'alive', token)
if not (expiry or joins) then return false end
if expiry and expiry - milliseconds + GRACE < now then
  -- This one was silent too, so Redis itself may have been away: the others get time to come back.
  for _, other in ipairs(redis.call('ZRANGEBYSCORE', roster .. 'alive', '-inf', now + GRACE)) do
    redis.call('ZADD', roster .. 'alive', now + GRACE, other)
  end
end
redis.call('ZADD', roster .. 'alive', now + milliseconds, token)
if report == '' then return {} end
redis.call('HSET', roster .. 'reports', token, report)
for _, silent in ipairs(redis.call('ZRANGEBYSCORE', roster .. 'alive', '-inf', now)) do
  redis.call('ZREM', roster .. 'alive', silent)
  redis.call('HDEL', roster .. 'reports', silent)
end
return redis.call('HGETALL', roster .. 'reports')
