-- Leases the first free run of the first of these experiments that has one. That experiment's score
-- among the unfinished becomes the time, which sends it to the back of the line.
local learner, ttl_ms, names_json = unpack(ARGV)
local PAGE = 128
for _, name in ipairs(cjson.decode(names_json)) do
  for first = 0, redis.call('ZCARD', key('queue', name)) - 1, PAGE do
    for _, run in ipairs(redis.call('ZRANGE', key('queue', name), first, first + PAGE - 1)) do
      if redis.call('SET', key('lease', name, run), learner, 'NX', 'PX', ttl_ms) then
        redis.call('ZADD', key('unfinished'), 'XX', now_ms(), name)
        return cjson.encode({ experiment = name, run = run })
      end
    end
  end
end
