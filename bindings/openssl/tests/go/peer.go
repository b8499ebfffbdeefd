// Peer makes or answers one HTTP request over crypto/tls on loopback, with X25519MLKEM768 alone.
package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/textproto"
	"os"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// With an address it is the client, and without one the server.
func main() {
	config := &tls.Config{
		Certificates:     []tls.Certificate{must(tls.LoadX509KeyPair("server.pem", "server.key"))},
		RootCAs:          x509.NewCertPool(),
		CurvePreferences: []tls.CurveID{tls.X25519MLKEM768},
	}
	config.RootCAs.AppendCertsFromPEM(must(os.ReadFile("ca/root.pem")))

	if len(os.Args) > 1 {
		connection := must(tls.Dial("tcp", os.Args[1], config))
		must(fmt.Fprint(connection, "GET / HTTP/1.0\r\n\r\n"))
		must(io.Copy(os.Stdout, connection))
		return
	}
	listener := must(tls.Listen("tcp", "127.0.0.1:0", config))
	fmt.Println("listening on", listener.Addr())
	connection := must(listener.Accept()).(*tls.Conn)
	defer connection.Close()
	request := textproto.NewReader(bufio.NewReader(connection))
	must(request.ReadLine())
	must(request.ReadMIMEHeader())
	must(fmt.Fprint(connection, "HTTP/1.0 200 OK\r\n\r\n", connection.ConnectionState().CurveID))
}
