-- Take one of a budget's places, unless all are taken.
local budget, spender, limit = KEYS[1], ARGV[1], tonumber(ARGV[2])
if redis.call('SISMEMBER', budget, spender) == 1 then return 1 end
if redis.call('SCARD', budget) >= limit then return 0 end
return redis.call('SADD', budget, spender)
