-- {how many lanes wait outside RAM and are not set aside, {lane, wake, lane, wake, ...}}
local shard, now, limit, with_aside = KEYS[1], ARGV[1], ARGV[2], ARGV[3] == '1'
local function first(name)
  return redis.call('ZRANGEBYSCORE', shard .. name, '-inf', now, 'WITHSCORES', 'LIMIT', 0, limit)
end
local due = first('waiting')
if with_aside then
  for _, value in ipairs(first('aside')) do table.insert(due, value) end
end
return {redis.call('ZCOUNT', shard .. 'waiting', '-inf', '(inf'), due}
