#!lua
-- Leave letters in a shard's inbox, unless this commit of this sender has left them already.
local shard, sender, commit = KEYS[1], ARGV[1], ARGV[2]
if redis.call('SET', shard .. 'posted:' .. sender, commit, 'EX', 3600, 'GET') == commit then return end
for i = 3, #ARGV do redis.call('RPUSH', shard .. 'inbox', ARGV[i]) end
