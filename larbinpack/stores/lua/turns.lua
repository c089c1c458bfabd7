-- For each address and delay, reserve its next free turn: the milliseconds until then, by Redis's clock.
local time, waits = redis.call('TIME'), {}
local now = time[1] * 1000 + math.floor(time[2] / 1000)
for i = 1, #ARGV, 2 do
  local address, delay = KEYS[1] .. ARGV[i], tonumber(ARGV[i + 1])
  local wait = math.max(0, tonumber(redis.call('GET', address) or 0) - now)
  redis.call('SET', address, now + wait + delay, 'PX', wait + delay + 1)
  table.insert(waits, wait)
end
return waits
