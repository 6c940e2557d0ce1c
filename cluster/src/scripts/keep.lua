-- Renews an experiment's keys, and returns its request.
local name = ARGV[1]
for _, kept in ipairs({ key('experiments'), unpack(experiment_keys(name)) }) do
  redis.call('EXPIRE', kept, KEPT_S)
end
return redis.call('HGET', key('experiment', name), 'request')
