-- Adds or renews a member. Returns whether it is new here.
local role, name, entry, life_ms = unpack(ARGV)
redis.call('ZADD', key(role, 'expiry'), now_ms() + life_ms, name)
local is_new = redis.call('HSET', key(role), name, entry)
redis.call('EXPIRE', key(role), KEPT_S)
redis.call('EXPIRE', key(role, 'expiry'), KEPT_S)
for _, gone in ipairs(redis.call('ZRANGEBYSCORE', key(role, 'expiry'), '-inf', now_ms())) do
  redis.call('HDEL', key(role), gone)
  redis.call('ZREM', key(role, 'expiry'), gone)
end
return is_new
