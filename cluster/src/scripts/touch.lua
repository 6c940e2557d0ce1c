-- Renews the expiry of an experiment's keys. Returns its version, which the field `request` holds.
local name = ARGV[1]
for _, renewed in ipairs({ key('experiments'), unpack(experiment_keys(name)) }) do
  redis.call('EXPIRE', renewed, KEY_TTL_S)
end
return redis.call('HGET', key('experiment', name), 'request')
