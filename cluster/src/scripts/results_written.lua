-- Records, in the field `tabled`, how many finished runs `results.csv` is known to hold.
local name, version, finished = unpack(ARGV)
if redis.call('HGET', key('experiment', name), 'request') == version then
  redis.call('HSET', key('experiment', name), 'tabled', finished)
end
