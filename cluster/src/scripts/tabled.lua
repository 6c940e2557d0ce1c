-- Records how many finished runs `results.csv` is known to hold.
local name, request, finished = unpack(ARGV)
if redis.call('HGET', key('experiment', name), 'request') == request then
  redis.call('HSET', key('experiment', name), 'tabled', finished)
end
