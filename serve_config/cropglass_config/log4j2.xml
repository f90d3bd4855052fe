<?xml version="1.0" encoding="UTF-8"?>
<!-- The launcher reads these lines. The defaults write 3 KB a request, to files that grow without limit. -->
<Configuration shutdownHook="disable">
  <Appenders>
    <Console name="out"><PatternLayout pattern="%m %ex{short.message}%n" charset="UTF-8"/></Console>
  </Appenders>
  <Loggers>
    <!-- A worker's output arrives at INFO, the reason for its death included. -->
    <Logger name="MODEL_LOG" level="info"/>
    <!-- It warns of a TCP option at each connection to a Unix socket. -->
    <Logger name="io.netty.bootstrap" level="error"/>
    <Root level="warn"><AppenderRef ref="out"/></Root>
  </Loggers>
</Configuration>
