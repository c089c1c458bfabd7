import { useEffect, useState } from "react";

export default function Product({ id }) {
  const [product, setProduct] = useState(null);
  useEffect(() => {
    fetch(`/api/products/${id}`)
      .then((answer) => answer.json())
      .then(setProduct, () => setProduct({ name: "Sorry", description: "Something went wrong." }));
  }, [id]);
  if (!product) return "Loading…";
  return (
    <main>
      <title>{product.name}</title>
      <h1>{product.name}</h1>
      <img src={`/pictures/${id}.png`} alt="" />
      <p>{product.description}</p>
      <a href="/">All products</a>
    </main>
  );
}
