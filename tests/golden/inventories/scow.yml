hosts:
  - {name: n1, ssh_hostname: 192.0.2.11}
  - {name: n2, ssh_hostname: 192.0.2.12}
users: [trainer]
scow: {public_key: portal.pub}
