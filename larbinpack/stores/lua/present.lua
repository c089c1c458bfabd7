-- The reports of the workers whose time has not run out, for an onlooker: {token, report, ...}
local roster, time, reports = KEYS[1], redis.call('TIME'), {}
for _, token in ipairs(redis.call('ZRANGEBYSCORE', roster .. 'alive', time[1] * 1000, 'inf')) do
  table.insert(reports, token)
  table.insert(reports, redis.call('HGET', roster .. 'reports', token))
end
return reports
