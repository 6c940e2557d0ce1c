-- Replaces an experiment, unless its version is no longer the one expected. An empty new version
-- only removes it. Three arguments follow for each run: its id, its entry and its status.
local name, expected, version, submitted, cancelled = unpack(ARGV, 1, 5)
if version_of(name) ~= expected then
  return 0
end
redis.call('UNLINK', unpack(experiment_keys(name)))
redis.call('DEL', key('deleted', name))
if version == '' then
  -- This tells the learners that still train its runs from those that find Redis wiped.
  redis.call('SET', key('deleted', name), '', 'EX', KEY_TTL_S)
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
  'total', redis.call('HLEN', key('runs', name)), 'left', redis.call('ZCARD', key('queue', name)),
  'finished', counts.finished, 'failed', counts.failed, 'tabled', -1)
redis.call('ZADD', key('experiments'), submitted, name)
-- A time in seconds is below any in milliseconds, so a new experiment goes before all that have had
-- a turn. One that is submitted again keeps its place.
redis.call('ZADD', key('unfinished'), 'NX', submitted, name)
renew_expiry(name)
return 1
