-- Gives a lease back, and records where the run stands if that was judged by the current request.
local name, run, learner, request, entry, standing = unpack(ARGV)
if redis.call('GET', key('lease', name, run)) == learner then
  redis.call('DEL', key('lease', name, run))
end
local before = redis.call('HGET', key('runs', name), run)
if before and redis.call('HGET', key('experiment', name), 'request') == request
  and cjson.decode(before).state == 'waiting' then
  redis.call('HSET', key('runs', name), run, entry)
  if standing ~= 'waiting' then
    redis.call('ZREM', key('queue', name), run)
    redis.call('HINCRBY', key('experiment', name), standing, 1)
  end
end
