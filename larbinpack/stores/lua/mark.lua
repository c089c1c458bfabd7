#!lua
-- Count one more write by a client. Returns 0 instead if writes that it had counted are missing.
local marks, client, known = KEYS[1] .. 'marks', ARGV[1], tonumber(ARGV[2])
if tonumber(redis.call('HGET', marks, client) or 0) < known then return 0 end
return redis.call('HINCRBY', marks, client, 1)
