-- Leases the first free run of the oldest experiment that has one.
local learner, ttl_ms = unpack(ARGV)
local PAGE = 128
for _, name in ipairs(redis.call('ZRANGE', key('experiments'), 0, -1)) do
  for first = 0, redis.call('ZCARD', key('queue', name)) - 1, PAGE do
    for _, run in ipairs(redis.call('ZRANGE', key('queue', name), first, first + PAGE - 1)) do
      if redis.call('SET', key('lease', name, run), learner, 'NX', 'PX', ttl_ms) then
        return cjson.encode({ experiment = name, run = run })
      end
    end
  end
end
