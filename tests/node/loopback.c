/* Orthanc has no setting for the address that it listens on. Preloaded, this keeps it on loopback. */
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int descriptor, const struct sockaddr *address, socklen_t length) {
    if (address->sa_family != AF_INET) return syscall(SYS_bind, descriptor, address, length);
    struct sockaddr_in own = *(const struct sockaddr_in *)address;
    own.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return syscall(SYS_bind, descriptor, &own, sizeof own);
}
