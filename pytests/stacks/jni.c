/* The native methods of Swap.java. */
#include <jni.h>

#include "link.h"

JNIEXPORT jlong JNICALL Java_Swap_open(JNIEnv *env, jclass class, jbyteArray own)
{
    struct link_address address;
    struct link *link = link_open(&address);

    (*env)->SetByteArrayRegion(env, own, 0, sizeof(address), (jbyte *)&address);
    return (jlong)link;
}

JNIEXPORT void JNICALL Java_Swap_connect(JNIEnv *env, jclass class, jlong link, jbyteArray peer)
{
    struct link_address address;

    (*env)->GetByteArrayRegion(env, peer, 0, sizeof(address), (jbyte *)&address);
    link_connect((struct link *)link, &address);
}

JNIEXPORT jlong JNICALL Java_Swap_swap(JNIEnv *env, jclass class, jlong link, jlong given)
{
    uint64_t number = (uint64_t)given;
    const char *error = link_swap((struct link *)link, &number);

    if (error)
        (*env)->ThrowNew(env, (*env)->FindClass(env, "java/io/IOException"), error);
    return (jlong)number;
}
