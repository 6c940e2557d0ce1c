-- Gives a lease back, and records the run's entry if it was made for the experiment's current
-- version.
local name, run, learner, version, entry, status = unpack(ARGV)
if redis.call('GET', key('lease', name, run)) == learner then
  redis.call('DEL', key('lease', name, run))
end
local before = redis.call('HGET', key('runs', name), run)
if before and redis.call('HGET', key('experiment', name), 'request') == version
  and cjson.decode(before).state == 'waiting' then
  redis.call('HSET', key('runs', name), run, entry)
  if status ~= 'waiting' then
    redis.call('ZREM', key('queue', name), run)
    redis.call('HINCRBY', key('experiment', name), status, 1)
  end
end
