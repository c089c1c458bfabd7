-- The roll call: record a worker's report, forget the silent, and list the rest.
-- Returns {the worker's previous beat, {token, report, token, report, ...}}.
local fleet, token, beat, report, milliseconds = KEYS[1], ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local previous = redis.call('HGET', fleet .. 'beats', token)
if token ~= '' then
  redis.call('ZADD', fleet .. 'alive', now + milliseconds, token)
  redis.call('HSET', fleet .. 'reports', token, report)
  redis.call('HSET', fleet .. 'beats', token, beat)
end
for _, silent in ipairs(redis.call('ZRANGEBYSCORE', fleet .. 'alive', '-inf', now)) do
  redis.call('ZREM', fleet .. 'alive', silent)
  redis.call('HDEL', fleet .. 'reports', silent)
end
return {previous or '0', redis.call('HGETALL', fleet .. 'reports')}
