-- Replaces an experiment, unless its request is no longer the one expected. With no new request
-- it only removes it. Each run follows as: id, entry, standing.
local name, expected, request, submitted, cancelled = unpack(ARGV, 1, 5)
if (redis.call('HGET', key('experiment', name), 'request') or '') ~= expected then
  return 0
end
redis.call('UNLINK', unpack(experiment_keys(name)))
if request == '' then
  return 1
end
local counts = { waiting = 0, finished = 0, failed = 0 }
for at = 6, #ARGV, 3 do
  local run, entry, standing = unpack(ARGV, at, at + 2)
  redis.call('HSET', key('runs', name), run, entry)
  counts[standing] = counts[standing] + 1
  if standing == 'waiting' and cancelled == '0' then
    redis.call('ZADD', key('queue', name), at, run)
  end
end
redis.call('HSET', key('experiment', name), 'request', request, 'cancelled', cancelled,
  'finished', counts.finished, 'failed', counts.failed, 'tabled', -1)
redis.call('ZADD', key('experiments'), submitted, name)
for _, kept in ipairs({ key('experiments'), unpack(experiment_keys(name)) }) do
  redis.call('EXPIRE', kept, KEPT_S)
end
return 1
