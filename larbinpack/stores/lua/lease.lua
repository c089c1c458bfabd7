-- Renew a lease, or take a free one if asked to; 0 milliseconds gives it up.
-- Returns the length of the shard's inbox, or -1 if the lease is not held.
local shard, token, milliseconds, take = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3] == '1'
local holder = redis.call('GET', shard .. 'lease')
if holder ~= token and (holder or not take) then return -1 end
if milliseconds == 0 then
  redis.call('DEL', shard .. 'lease')
else
  redis.call('SET', shard .. 'lease', token, 'PX', milliseconds)
end
return redis.call('LLEN', shard .. 'inbox')
