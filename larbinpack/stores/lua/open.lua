#!lua
-- Move letters from the inbox to the list that the next commit drops, and return that list.
-- Counting them instead would drop unread ones after a failover that lost a few.
local shard, token, room = KEYS[1], ARGV[1], tonumber(ARGV[2])
if redis.call('GET', shard .. 'lease') ~= token then return {} end
if redis.call('EXISTS', shard .. 'opened') == 0 then
  repeat
    local letter = redis.call('LMOVE', shard .. 'inbox', shard .. 'opened', 'LEFT', 'RIGHT')
    room = letter and room - #letter or 0
  until room <= 0
end
return redis.call('LRANGE', shard .. 'opened', 0, -1)
