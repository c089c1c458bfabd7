#!lua
-- Apply one numbered step of a commit to a shard, once, and only for the holder of its lease.
-- The first line makes Redis refuse the whole script, rather than half of it, when out of memory.
local shard, token, number, packed = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3]
if redis.call('GET', shard .. 'lease') ~= token then return 0 end
local last = tonumber(redis.call('HGET', shard .. 'meta', 'number') or 0)
if last >= number then return 1 end
if last ~= number - 1 then return 0 end

local function set_ranks(lane, rank, present)
  local ranks = present and {rank} or {}
  for other in string.gmatch(redis.call('HGET', shard .. 'ranks', lane) or '', '%S+') do
    if other ~= rank then table.insert(ranks, other) end
  end
  if #ranks == 0 then return redis.call('HDEL', shard .. 'ranks', lane) end
  table.sort(ranks, function(a, b) return tonumber(a) < tonumber(b) end)
  redis.call('HSET', shard .. 'ranks', lane, table.concat(ranks, ' '))
end

local verbs = {}
function verbs.ADD(lane, rank, ...)
  if redis.call('RPUSH', shard .. 'q:' .. rank .. ':' .. lane, ...) == select('#', ...) then
    set_ranks(lane, rank, true)
  end
end
function verbs.REMOVE(lane, rank, entry)
  local list = shard .. 'q:' .. rank .. ':' .. lane
  redis.call('LREM', list, 1, entry)
  if redis.call('EXISTS', list) == 0 then set_ranks(lane, rank, false) end
end
function verbs.ARRIVE(lane, wake)
  if redis.call('ZSCORE', shard .. 'aside', lane) then return end
  redis.call('ZADD', shard .. 'waiting', wake == '0' and 'LT' or 'NX', wake, lane)
end

local at = 1
while at <= #packed do
  local command, count = {}, nil
  count, at = struct.unpack('>I4', packed, at)
  for i = 1, count do command[i], at = struct.unpack('>I4c0', packed, at) end
  if verbs[command[1]] then
    verbs[command[1]](unpack(command, 2))
  else
    redis.call(command[1], shard .. command[2], unpack(command, 3))
  end
end
redis.call('HSET', shard .. 'meta', 'number', number)
return 1
