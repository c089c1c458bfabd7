-- Take up a shard: lanes that were in RAM or set aside become due.
local shard, token = KEYS[1], ARGV[1]
if redis.call('GET', shard .. 'lease') ~= token then return {} end
for _, lanes in ipairs({
  redis.call('ZRANGEBYSCORE', shard .. 'waiting', 'inf', 'inf'),
  redis.call('ZRANGE', shard .. 'aside', 0, -1),
}) do
  for _, lane in ipairs(lanes) do redis.call('ZADD', shard .. 'waiting', 0, lane) end
end
redis.call('UNLINK', shard .. 'aside')
return redis.call('HMGET', shard .. 'meta', 'number', 'state', 0, 1, 2, 3, 4, 5)
