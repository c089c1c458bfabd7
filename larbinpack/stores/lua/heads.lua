-- For each lane and count: {clock, {rank, entries}, {rank, entries}, ...}
local shard, heads = KEYS[1], {}
for i = 1, #ARGV, 2 do
  local lane, wanted = ARGV[i], tonumber(ARGV[i + 1])
  local head = {redis.call('HGET', shard .. 'clocks', lane)}
  for rank in string.gmatch(redis.call('HGET', shard .. 'ranks', lane) or '', '%S+') do
    if wanted == 0 then break end
    local entries = redis.call('LRANGE', shard .. 'q:' .. rank .. ':' .. lane, 0, wanted - 1)
    table.insert(head, {rank, entries})
    wanted = wanted - #entries
  end
  table.insert(heads, head)
end
return heads
