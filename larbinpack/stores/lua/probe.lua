#!lua
-- A write that leaves nothing behind.
return redis.call('SET', KEYS[1] .. 'probe', '', 'PX', 1)
