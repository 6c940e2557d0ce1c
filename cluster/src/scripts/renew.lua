-- Whether the learner should go on with the run. A Redis that has lost its data objects to nothing.
local name, run, learner, life_ms = unpack(ARGV)
local is_unwanted = redis.call('EXISTS', key('experiment', name)) == 1
  and not redis.call('ZSCORE', key('queue', name), run)
if is_unwanted or (redis.call('GET', key('lease', name, run)) or learner) ~= learner then
  return 0
end
redis.call('SET', key('lease', name, run), learner, 'PX', life_ms)
return 1
