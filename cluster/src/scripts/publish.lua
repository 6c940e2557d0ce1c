-- Replaces an experiment, unless its version is no longer the one expected. An empty new version
-- only removes it. Three arguments follow for each run: its id, its entry and its status.
local name, expected, version, submitted, cancelled = unpack(ARGV, 1, 5)
if (redis.call('HGET', key('experiment', name), 'request') or '') ~= expected then
  return 0
end
redis.call('UNLINK', unpack(experiment_keys(name)))
if version == '' then
  return 1
end
local counts = { waiting = 0, finished = 0, failed = 0 }
for index = 6, #ARGV, 3 do
  local run, entry, status = unpack(ARGV, index, index + 2)
  redis.call('HSET', key('runs', name), run, entry)
  counts[status] = counts[status] + 1
  if status == 'waiting' and cancelled == '0' then
    redis.call('ZADD', key('queue', name), index, run)
  end
end
redis.call('HSET', key('experiment', name), 'request', version, 'cancelled', cancelled,
  'finished', counts.finished, 'failed', counts.failed, 'tabled', -1)
redis.call('ZADD', key('experiments'), submitted, name)
for _, renewed in ipairs({ key('experiments'), unpack(experiment_keys(name)) }) do
  redis.call('EXPIRE', renewed, KEY_TTL_S)
end
return 1
