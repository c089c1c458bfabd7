#!lua
-- Pass a shard from one holder to another, where '' is nobody. Returns who holds it afterwards.
local lease, from, to = KEYS[1] .. 'lease', ARGV[1], ARGV[2]
local holder = redis.call('GET', lease) or ''
if holder ~= from then return holder end
if to == '' then redis.call('DEL', lease) else redis.call('SET', lease, to) end
return to
