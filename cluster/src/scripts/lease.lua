-- Leases the first free run of the oldest experiment that has one and is not skipped.
local learner, ttl_ms, skipped_json = unpack(ARGV)
local PAGE = 128
local is_skipped = {}
for _, name in ipairs(cjson.decode(skipped_json)) do
  is_skipped[name] = true
end
for _, name in ipairs(redis.call('ZRANGE', key('experiments'), 0, -1)) do
  local queued = is_skipped[name] and 0 or redis.call('ZCARD', key('queue', name))
  for first = 0, queued - 1, PAGE do
    for _, run in ipairs(redis.call('ZRANGE', key('queue', name), first, first + PAGE - 1)) do
      if redis.call('SET', key('lease', name, run), learner, 'NX', 'PX', ttl_ms) then
        return cjson.encode({ experiment = name, run = run })
      end
    end
  end
end
