// Answers each byte that it receives with one of its own, after a fixed amount of work on the thread pool.
using System;
using System.Net;
using System.Net.Sockets;
using System.Threading.Tasks;

var listener = new TcpListener(IPAddress.Any, 8000);
listener.Start();
Console.WriteLine(Environment.ProcessorCount);
while (true) _ = Serve(await listener.AcceptSocketAsync());

static async Task Serve(Socket client) {
  client.NoDelay = true;
  var buffer = new byte[1];
  while (await client.ReceiveAsync(buffer) > 0) {
    buffer[0] = await Task.Run(Work);
    await client.SendAsync(buffer);
  }
}

static byte Work() {
  ulong state = 1;
  for (var round = 0; round < 6_000_000; round++) state = (state ^ (state >> 31)) * 0x9E3779B97F4A7C15;
  return (byte)state;
}
