-- Extends a lease, and returns whether the learner should go on with the run. If Redis has lost its
-- data, the learner keeps the run.
local name, run, learner, ttl_ms = unpack(ARGV)
local is_unwanted = redis.call('EXISTS', key('deleted', name)) == 1
  or (read_experiment(name) and not redis.call('ZSCORE', key('queue', name), run))
if is_unwanted or (redis.call('GET', key('lease', name, run)) or learner) ~= learner then
  return 0
end
redis.call('SET', key('lease', name, run), learner, 'PX', ttl_ms)
return 1
