-- Gives a lease back, and records the run's entry if it was made for the experiment's current
-- version.
local name, run, learner, version, entry, status = unpack(ARGV)
if redis.call('GET', key('lease', name, run)) == learner then
  redis.call('DEL', key('lease', name, run))
end
local before = redis.call('HGET', key('runs', name), run)
if before and version_of(name) == version and cjson.decode(before).state == 'waiting' then
  redis.call('HSET', key('runs', name), run, entry)
  if status ~= 'waiting' then
    local dequeued = redis.call('ZREM', key('queue', name), run)
    redis.call('HINCRBY', key('experiment', name), 'left', 0 - dequeued)
    redis.call('HINCRBY', key('experiment', name), status, 1)
    -- Even after a cancellation, the table has to take this run in.
    redis.call('ZADD', key('unfinished'), 'NX', now_ms(), name)
    renew_expiry(name)
  end
end
